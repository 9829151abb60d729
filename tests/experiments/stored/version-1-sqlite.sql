BEGIN TRANSACTION;
CREATE TABLE bothworlds_aliases (
	experiment INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	decision INTEGER NOT NULL, 
	PRIMARY KEY (experiment, name)
)
 WITHOUT ROWID

;
INSERT INTO "bothworlds_aliases" VALUES(1,'id:return-visit',1099511627789);
INSERT INTO "bothworlds_aliases" VALUES(1,'key:ann',1099511627789);
INSERT INTO "bothworlds_aliases" VALUES(1,'key:user-0-0',1099511627776);
INSERT INTO "bothworlds_aliases" VALUES(1,'key:user-0-1',1099511627777);
INSERT INTO "bothworlds_aliases" VALUES(1,'key:user-0-2',1099511627778);
INSERT INTO "bothworlds_aliases" VALUES(1,'key:user-0-3',1099511627779);
INSERT INTO "bothworlds_aliases" VALUES(1,'key:user-0-4',1099511627780);
INSERT INTO "bothworlds_aliases" VALUES(1,'key:user-0-5',1099511627781);
INSERT INTO "bothworlds_aliases" VALUES(1,'key:user-1-0',1099511627782);
INSERT INTO "bothworlds_aliases" VALUES(1,'key:user-1-1',1099511627783);
INSERT INTO "bothworlds_aliases" VALUES(1,'key:user-1-2',1099511627784);
INSERT INTO "bothworlds_aliases" VALUES(1,'key:user-1-3',1099511627785);
INSERT INTO "bothworlds_aliases" VALUES(1,'key:user-1-4',1099511627786);
INSERT INTO "bothworlds_aliases" VALUES(1,'key:user-1-5',1099511627787);
CREATE TABLE bothworlds_decisions (
	number INTEGER NOT NULL, 
	experiment INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	time INTEGER NOT NULL, 
	distribution INTEGER NOT NULL, 
	drawn TEXT NOT NULL, 
	rewards TEXT, 
	late SMALLINT DEFAULT '0' NOT NULL, 
	PRIMARY KEY (number), 
	UNIQUE (experiment, id)
);
INSERT INTO "bothworlds_decisions" VALUES(1099511627776,1,'settled-0-0',1799405579296000,1099511627776,'[2]','[12.5]',0);
INSERT INTO "bothworlds_decisions" VALUES(1099511627777,1,'settled-0-1',1799405579296000,1099511627776,'[0]','[0.30000000000000004]',0);
INSERT INTO "bothworlds_decisions" VALUES(1099511627778,1,'settled-0-2',1799405579296000,1099511627776,'[1]','[0.30000000000000004]',0);
INSERT INTO "bothworlds_decisions" VALUES(1099511627779,1,'settled-0-3',1799405579296000,1099511627776,'[2]','[0.30000000000000004]',0);
INSERT INTO "bothworlds_decisions" VALUES(1099511627780,1,'settled-0-4',1799405579296000,1099511627776,'[0]',NULL,0);
INSERT INTO "bothworlds_decisions" VALUES(1099511627781,1,'settled-0-5',1799405579296000,1099511627776,'[2]',NULL,1);
INSERT INTO "bothworlds_decisions" VALUES(1099511627782,1,'settled-1-0',2083229579309000,1099511627782,'[1]','[12.5]',0);
INSERT INTO "bothworlds_decisions" VALUES(1099511627783,1,'settled-1-1',2083229579309000,1099511627782,'[0]','[0.30000000000000004]',0);
INSERT INTO "bothworlds_decisions" VALUES(1099511627784,1,'settled-1-2',2083229579309000,1099511627782,'[2]','[0.30000000000000004]',0);
INSERT INTO "bothworlds_decisions" VALUES(1099511627785,1,'settled-1-3',2083229579309000,1099511627782,'[2]','[0.30000000000000004]',0);
INSERT INTO "bothworlds_decisions" VALUES(1099511627786,1,'settled-1-4',2083229579309000,1099511627782,'[2]',NULL,0);
INSERT INTO "bothworlds_decisions" VALUES(1099511627787,1,'settled-1-5',2083229579309000,1099511627782,'[2]',NULL,0);
INSERT INTO "bothworlds_decisions" VALUES(1099511627788,1,'removed-arm',2367053579309000,1099511627788,'[0]','[3.0]',0);
INSERT INTO "bothworlds_decisions" VALUES(1099511627789,1,'masked',2367053579309000,1099511627789,'[0]',NULL,0);
INSERT INTO "bothworlds_decisions" VALUES(1099511627790,1,'pending',2367053579309000,1099511627790,'[2]','[2.0]',0);
INSERT INTO "bothworlds_decisions" VALUES(2199023255552,2,'full',1799405579359000,2199023255552,'[1,3]','[1.0, 0.0]',0);
INSERT INTO "bothworlds_decisions" VALUES(2199023255553,2,'half',1799405579359000,2199023255552,'[1,3]','[null, 0.5]',0);
INSERT INTO "bothworlds_decisions" VALUES(2199023255554,2,'none',1799405579359000,2199023255552,'[3,1]',NULL,0);
INSERT INTO "bothworlds_decisions" VALUES(3298534883328,3,'only',1799405579394000,3298534883328,'[0]',NULL,0);
CREATE TABLE bothworlds_distributions (
	number INTEGER NOT NULL, 
	digest TEXT NOT NULL, 
	content TEXT NOT NULL, 
	PRIMARY KEY (number), 
	UNIQUE (digest)
);
INSERT INTO "bothworlds_distributions" VALUES(1099511627776,'1:0aeb7d4db3e6f5e5dc226564b66dd01e','[["a","b",7],[0.3333333333333333,0.3333333333333333,0.3333333333333333]]');
INSERT INTO "bothworlds_distributions" VALUES(1099511627782,'1:cf3fc54269844cee481e1d5c3162b5fa','[["a","b",7],[0.11681228704971595,0.1325835658623072,0.7506041470879767]]');
INSERT INTO "bothworlds_distributions" VALUES(1099511627788,'1:05dd1ff16fded8d4a4183d15a47b6d7f','[[7],[1.0]]');
INSERT INTO "bothworlds_distributions" VALUES(1099511627789,'1:480bffdc45da90590194e8b249c78ecc','[["b"],[1.0]]');
INSERT INTO "bothworlds_distributions" VALUES(1099511627790,'1:e3974b7f7e261b7300c3c24599575f22','[["a","b","d"],[0.1,0.44933740438239395,0.4506625956176061]]');
INSERT INTO "bothworlds_distributions" VALUES(2199023255552,'2:bdfb56f3af4f970f67d956512a44a5f3','[[0,1,2,3],[0.5,0.5,0.5,0.5]]');
INSERT INTO "bothworlds_distributions" VALUES(3298534883328,'3:1df956850295b4e6de1dfa9eb29f6071','[[0,1],[0.5,0.5]]');
CREATE TABLE bothworlds_experiments (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	status TEXT NOT NULL, 
	revision TEXT NOT NULL, 
	clock INTEGER NOT NULL, 
	decisions INTEGER NOT NULL, 
	settled INTEGER NOT NULL, 
	rewarded INTEGER NOT NULL, 
	defaulted INTEGER NOT NULL, 
	late INTEGER NOT NULL, 
	aliases INTEGER NOT NULL, 
	due_at INTEGER, 
	served_at INTEGER, 
	outage_at INTEGER, 
	grace_until INTEGER, 
	ready BOOLEAN NOT NULL, 
	recent_traffic TEXT, 
	PRIMARY KEY (id), 
	UNIQUE (name)
);
INSERT INTO "bothworlds_experiments" VALUES(1,'hero','running','9398c584050423b3',2367053579309000,15,12,10,4,1,14,2650877579309000,NULL,NULL,NULL,0,'[2353053707296000, 2369830923296000, {"7": 1, "b": 1, "d": 1}]');
INSERT INTO "bothworlds_experiments" VALUES(2,'slates','paused','3ae1c23ac2268655',1799405579503000,3,1,3,0,0,0,2083229579359000,NULL,NULL,NULL,0,'[1799405579359000, 1799405580359000, {"1": 3, "3": 3}]');
INSERT INTO "bothworlds_experiments" VALUES(3,'archived','archived','4472d0d0476d7a9a',1799405579513000,1,0,0,0,0,0,2083229579394000,NULL,NULL,NULL,0,'[1799405579394000, 1799405580394000, {"0": 1}]');
CREATE TABLE bothworlds_learners (
	experiment INTEGER NOT NULL, 
	settings TEXT NOT NULL, 
	bandit TEXT NOT NULL, 
	evidence TEXT NOT NULL, 
	all_arms TEXT NOT NULL, 
	traffic TEXT, 
	PRIMARY KEY (experiment)
);
INSERT INTO "bothworlds_learners" VALUES(1,'{"window":283824000.0,"default_reward":0.0,"learn_at_once":false,"bounds":[0.0,10.0],"clip":true,"floor":0.1,"slate":1}','{"format":"bothworlds.bandit","version":1,"arms":["a","b","d"],"policy":{"name":"guarded-v1","half_life":null},"options":{"bounds":[0.0,10.0],"clip":true,"floor":0.1,"slate":1},"clipped":0,"player":{"key":4118501485693272706,"decisions":0,"feedbacks":12,"solved":0,"floored":[0.12028012584551957,0.8797198741544804,0.0],"solved_loss":[13.233969297188091,3.1659001175626846,0.0],"plays":[3.0,2.0,0.0],"outcomes":[3.0,2.0,0.0],"total_loss":[2.94,0.97,0.0],"joined":[0.0,0.0,0.0],"latest_join":0,"latest_removal":0,"restarted":0,"in_rewards":1},"state":{"distribution":[0.3333333333333333,0.3333333333333333,0.3333333333333333],"sensitivity":[0.0,0.0,0.0],"multiplier":0.0,"cumulative_loss":[13.233969297188091,3.1659001175626846,3.1659001175626846],"key":1335411744491650366,"rounds":12,"decisions":12,"serial":0,"waiting":30,"prediction":[0.8165331469750384,0.763419878488959,0.763419878488959],"beta":[1.217301684301357,1.2243435231770445,1.2],"age":12.0,"level":0.7912358647828414,"recent_loss":0.7756574771998714,"recent_variance":0.08736756872587285,"offset":[0.02529728219219702,-0.027815986293882388,-0.027815986293882388],"share":[0.2564102564102564,0.17948717948717946,0.0],"evidence":[2.833330279506627,2.1054793851441875,0.0],"squares":[0.6280072913168613,0.6739711619578324,0.0],"leader_loss_then":[1.5520962630698603,1.263347597999512,0.0],"streak":[0.0,0.11764571818861465,0.0],"last_serial":0,"sweep":12,"disorder":0,"own_loss":3.1659001175626846,"surprises":2.2544734437551393,"surprises_before":[0.0,0.0,2.2544734437551393],"arms_added":1},"ledger":{"owner":1482018058617460,"oldest":0,"answered":"eJwDAAAAAAE="}}','{"version":1,"bounds":[0.0,10.0],"slate":1,"losses":false,"arms":["a","b","7"],"paired":true,"plain":"AAAAAAAACEC6HoXrUbiuPwAAAAAAAAhAuh6F61G4rj+Vy39Iv31dPwAAAAAAAABAexSuR+F68D8AAAAAAAAAQHsUrkfhevA/+Q/pt68D8D8AAAAAAAAcQHE9CtejcPE/AAAAAAAAHEBxPQrXo3DxP+svuycPC/A/","weighted":"lHTcvRkfLUAAHugmVjLWPxyYXSdT0lZA/brU/Ku/A0AeTXrocfWyP4SdZyW3FSVAZMqRQJeHHkBO3xTf1HhQQGC0Uho5lExAG0vjKbNyTED4iJUDeKgsQIpAajMHXAlAmzIl8MEMQUAoCM/0w8AiQBfkTXDIBSJA","pairs":"AAAAAAAACEC6HoXrUbiuPwAAAAAAAAhAuh6F61G4rj+Vy39Iv31dPwAAAAAAAAhAuh6F61G4rj8AAAAAAAAIQLoehetRuK4/lct/SL99XT8AAAAAAAAIQLoehetRuK4/AAAAAAAACEC6HoXrUbiuP5XLf0i/fV0/+NDFN8QY/j/myuf+SiftP1bWp7d9a/w/otWr/r3M6T+fzCHfWt7oPwAAAAAAAABAexSuR+F68D8AAAAAAAAAQHsUrkfhevA/+Q/pt68D8D8AAAAAAAAAQHsUrkfhevA/AAAAAAAAAEB7FK5H4XrwP/kP6bevA/A/LDn47d/6DED1C2FRIKHwP2RYg8xmxghAu/ADAdWA8D85Rxxu3QPwP7DqXSAApw1ArzdpPkqm8D+4LW+Tl/8IQPnaLjqMgvA/F3JYm+oD8D8AAAAAAAAcQHE9CtejcPE/AAAAAAAAHEBxPQrXo3DxP+svuycPC/A/"}','["a","b","7","d"]','[1799405579296000, 16777216000000, [{"7": 3, "a": 2, "b": 1}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {"b": 1, "a": 1, "7": 4}]]');
INSERT INTO "bothworlds_learners" VALUES(2,'{"window":283824000.0,"default_reward":0.0,"learn_at_once":true,"bounds":[0.0,1.0],"clip":false,"floor":0.0,"slate":2}','{"format":"bothworlds.bandit","version":1,"arms":[0,1,2,3],"policy":{"name":"lb-inf-v","horizon":null,"epsilon":0.2},"options":{"bounds":[0.0,1.0],"clip":false,"floor":0.0,"slate":2},"clipped":0,"player":{"key":8510114868774084343,"decisions":0,"feedbacks":3,"solved":0,"floored":[0.0,0.0,0.0,0.0],"solved_loss":[0.5,-0.5,0.5,1.5],"plays":[0.0,1.0,0.0,2.0],"outcomes":[0.0,1.0,0.0,2.0],"total_loss":[0.0,0.0,0.0,1.5],"joined":[0.0,0.0,0.0,0.0],"latest_join":0,"latest_removal":0,"restarted":0,"in_rewards":1},"state":{"distribution":[0.5005799141613264,0.5322564568052474,0.5005799141613264,0.4665837148720998],"sensitivity":[0.02632645058735717,0.025156114050772282,0.02632645058735717,0.027278628688175238],"multiplier":0.0,"cumulative_loss":[1.0,-0.25,1.0,1.75],"key":9089862689916112576,"rounds":3,"decisions":6,"serial":0,"waiting":12,"prediction":[0.5,0.25,0.5,0.6666666666666666],"beta":[1.2,1.2021810237255777,1.2,1.2027256616774031],"plays":[0.0,1.0,0.0,2.0]},"ledger":{"owner":1352448881529564,"oldest":0,"answered":"eJwDAAAAAAE="}}','{"version":1,"bounds":[0.0,1.0],"slate":2,"losses":false,"arms":["0","1","2","3"],"paired":true,"plain":"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA8D8AAAAAAAAAAAAAAAAAAPA/AAAAAAAAAAAAAAAAAAAAAA==","weighted":"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAABBAAAAAAAAAEEAAAAAAAAAwQAAAAAAAADBAAAAAAAAAMEAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAEEAAAAAAAAAAAAAAAAAAADBAAAAAAAAAAAAAAAAAAAAAAA==","pairs":"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA8D8AAAAAAAAAAAAAAAAAAPA/AAAAAAAAAAAAAAAAAAAAAAAAAAAAAPA/AAAAAAAAAAAAAAAAAADwPwAAAAAAAAAAAAAAAAAAAAAAAAAAAADwPwAAAAAAAAAAAAAAAAAA8D8AAAAAAAAAAAAAAAAAAAAAAAAAAAAA8D8AAAAAAAAAAAAAAAAAAPA/AAAAAAAAAAAAAAAAAAAAAA=="}','["0","1","2","3"]','[1799405579359000, 1000000, []]');
INSERT INTO "bothworlds_learners" VALUES(3,'{"window":283824000.0,"default_reward":0.0,"learn_at_once":false,"bounds":[0.0,1.0],"clip":false,"floor":0.0,"slate":1}','{"format":"bothworlds.bandit","version":1,"arms":[0,1],"policy":{"name":"exp3-p","horizon":100,"delta":0.05},"options":{"bounds":[0.0,1.0],"clip":false,"floor":0.0,"slate":1},"clipped":0,"player":{"key":-6446986210708832158,"decisions":0,"feedbacks":0,"solved":0,"floored":[0.0,0.0],"solved_loss":[0.0,0.0],"plays":[0.0,0.0],"outcomes":[0.0,0.0],"total_loss":[0.0,0.0],"joined":[0.0,0.0],"latest_join":0,"latest_removal":0,"restarted":0,"in_rewards":0},"state":{"distribution":[0.5,0.5],"sensitivity":[0.0,0.0],"multiplier":0.0,"cumulative_loss":[0.0,0.0],"key":6632644967676666943,"rounds":0,"decisions":0,"serial":0,"waiting":0},"ledger":{"owner":2560993352678441,"oldest":0,"answered":"eJwDAAAAAAE="}}','{"version":1,"bounds":[0.0,1.0],"slate":1,"losses":false,"arms":[],"paired":true,"plain":"","weighted":"","pairs":""}','["0","1"]','[1799405579394000, 1000000, []]');
CREATE TABLE bothworlds_version (
	version INTEGER NOT NULL, 
	probes INTEGER NOT NULL
);
INSERT INTO "bothworlds_version" VALUES(1,0);
COMMIT;
