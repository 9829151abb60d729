CREATE TABLE bothworlds_aliases (
    experiment bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    decision bigint NOT NULL
);
CREATE TABLE bothworlds_decisions (
    number bigint NOT NULL,
    experiment bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    "time" bigint NOT NULL,
    distribution bigint NOT NULL,
    drawn text NOT NULL,
    rewards text,
    late smallint DEFAULT '0'::smallint NOT NULL
);
CREATE TABLE bothworlds_distributions (
    number bigint NOT NULL,
    digest text NOT NULL COLLATE pg_catalog."C",
    content text NOT NULL
);
CREATE TABLE bothworlds_experiments (
    id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL,
    revision text NOT NULL,
    clock bigint NOT NULL,
    decisions bigint NOT NULL,
    settled bigint NOT NULL,
    rewarded bigint NOT NULL,
    defaulted bigint NOT NULL,
    late bigint NOT NULL,
    aliases bigint NOT NULL,
    due_at bigint,
    served_at bigint,
    outage_at bigint,
    grace_until bigint,
    ready boolean NOT NULL,
    recent_traffic text
);
CREATE SEQUENCE bothworlds_experiments_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE bothworlds_experiments_id_seq OWNED BY bothworlds_experiments.id;
CREATE TABLE bothworlds_learners (
    experiment bigint NOT NULL,
    settings text NOT NULL,
    bandit text NOT NULL,
    evidence text NOT NULL,
    all_arms text NOT NULL,
    traffic text
);
CREATE TABLE bothworlds_version (
    version integer NOT NULL,
    probes bigint NOT NULL
);
ALTER TABLE ONLY bothworlds_experiments ALTER COLUMN id SET DEFAULT nextval('bothworlds_experiments_id_seq'::regclass);
INSERT INTO bothworlds_aliases VALUES (1, 'key:user-0-0', 1099511627776);
INSERT INTO bothworlds_aliases VALUES (1, 'key:user-0-1', 1099511627777);
INSERT INTO bothworlds_aliases VALUES (1, 'key:user-0-2', 1099511627778);
INSERT INTO bothworlds_aliases VALUES (1, 'key:user-0-3', 1099511627779);
INSERT INTO bothworlds_aliases VALUES (1, 'key:user-0-4', 1099511627780);
INSERT INTO bothworlds_aliases VALUES (1, 'key:user-0-5', 1099511627781);
INSERT INTO bothworlds_aliases VALUES (1, 'key:user-1-0', 1099511627782);
INSERT INTO bothworlds_aliases VALUES (1, 'key:user-1-1', 1099511627783);
INSERT INTO bothworlds_aliases VALUES (1, 'key:user-1-2', 1099511627784);
INSERT INTO bothworlds_aliases VALUES (1, 'key:user-1-3', 1099511627785);
INSERT INTO bothworlds_aliases VALUES (1, 'key:user-1-4', 1099511627786);
INSERT INTO bothworlds_aliases VALUES (1, 'key:user-1-5', 1099511627787);
INSERT INTO bothworlds_aliases VALUES (1, 'key:ann', 1099511627789);
INSERT INTO bothworlds_aliases VALUES (1, 'id:return-visit', 1099511627789);
INSERT INTO bothworlds_decisions VALUES (1099511627780, 1, 'settled-0-4', 1799405579674417, 1099511627776, '[2]', NULL, 0);
INSERT INTO bothworlds_decisions VALUES (1099511627776, 1, 'settled-0-0', 1799405579674417, 1099511627776, '[0]', '[12.5]', 0);
INSERT INTO bothworlds_decisions VALUES (1099511627777, 1, 'settled-0-1', 1799405579674417, 1099511627776, '[0]', '[0.30000000000000004]', 0);
INSERT INTO bothworlds_decisions VALUES (1099511627778, 1, 'settled-0-2', 1799405579674417, 1099511627776, '[1]', '[0.30000000000000004]', 0);
INSERT INTO bothworlds_decisions VALUES (1099511627779, 1, 'settled-0-3', 1799405579674417, 1099511627776, '[2]', '[0.30000000000000004]', 0);
INSERT INTO bothworlds_decisions VALUES (1099511627786, 1, 'settled-1-4', 2083229579693544, 1099511627782, '[0]', NULL, 0);
INSERT INTO bothworlds_decisions VALUES (1099511627787, 1, 'settled-1-5', 2083229579693544, 1099511627782, '[1]', NULL, 0);
INSERT INTO bothworlds_decisions VALUES (1099511627782, 1, 'settled-1-0', 2083229579693544, 1099511627782, '[2]', '[12.5]', 0);
INSERT INTO bothworlds_decisions VALUES (1099511627783, 1, 'settled-1-1', 2083229579693544, 1099511627782, '[0]', '[0.30000000000000004]', 0);
INSERT INTO bothworlds_decisions VALUES (1099511627784, 1, 'settled-1-2', 2083229579693544, 1099511627782, '[0]', '[0.30000000000000004]', 0);
INSERT INTO bothworlds_decisions VALUES (1099511627785, 1, 'settled-1-3', 2083229579693544, 1099511627782, '[0]', '[0.30000000000000004]', 0);
INSERT INTO bothworlds_decisions VALUES (1099511627781, 1, 'settled-0-5', 1799405579674417, 1099511627776, '[1]', NULL, 1);
INSERT INTO bothworlds_decisions VALUES (1099511627789, 1, 'masked', 2367053579693544, 1099511627789, '[0]', NULL, 0);
INSERT INTO bothworlds_decisions VALUES (1099511627788, 1, 'removed-arm', 2367053579693544, 1099511627788, '[0]', '[3.0]', 0);
INSERT INTO bothworlds_decisions VALUES (1099511627790, 1, 'pending', 2367053579693544, 1099511627790, '[2]', '[2.0]', 0);
INSERT INTO bothworlds_decisions VALUES (2199023255554, 2, 'none', 1799405579797486, 2199023255552, '[0,2]', NULL, 0);
INSERT INTO bothworlds_decisions VALUES (2199023255552, 2, 'full', 1799405579797486, 2199023255552, '[2,0]', '[1.0, 0.0]', 0);
INSERT INTO bothworlds_decisions VALUES (2199023255553, 2, 'half', 1799405579797486, 2199023255552, '[3,1]', '[null, 0.5]', 0);
INSERT INTO bothworlds_decisions VALUES (3298534883328, 3, 'only', 1799405579851690, 3298534883328, '[1]', NULL, 0);
INSERT INTO bothworlds_distributions VALUES (1099511627776, '1:0aeb7d4db3e6f5e5dc226564b66dd01e', '[["a","b",7],[0.3333333333333333,0.3333333333333333,0.3333333333333333]]');
INSERT INTO bothworlds_distributions VALUES (1099511627782, '1:56327a3444d8bfb5de34d6411d5e1348', '[["a","b",7],[0.7815607948787185,0.10855488001284867,0.10988432510843286]]');
INSERT INTO bothworlds_distributions VALUES (1099511627788, '1:05dd1ff16fded8d4a4183d15a47b6d7f', '[[7],[1.0]]');
INSERT INTO bothworlds_distributions VALUES (1099511627789, '1:480bffdc45da90590194e8b249c78ecc', '[["b"],[1.0]]');
INSERT INTO bothworlds_distributions VALUES (1099511627790, '1:303c9ea5195b42935f606c5e9b8aa8b0', '[["a","b","d"],[0.45,0.1,0.45]]');
INSERT INTO bothworlds_distributions VALUES (2199023255552, '2:bdfb56f3af4f970f67d956512a44a5f3', '[[0,1,2,3],[0.5,0.5,0.5,0.5]]');
INSERT INTO bothworlds_distributions VALUES (3298534883328, '3:1df956850295b4e6de1dfa9eb29f6071', '[[0,1],[0.5,0.5]]');
INSERT INTO bothworlds_experiments VALUES (1, 'hero', 'running', 'adcb805cf2bdd4ed', 2367053579693544, 15, 12, 10, 4, 1, 14, 2650877579693544, NULL, NULL, NULL, false, '[2353053707674417, 2369830923674417, {"7": 1, "b": 1, "d": 1}]');
INSERT INTO bothworlds_experiments VALUES (2, 'slates', 'paused', 'eff55a17788f2416', 1799405579944329, 3, 1, 3, 0, 0, 0, 2083229579797486, NULL, NULL, NULL, false, '[1799405579797486, 1799405580797486, {"2": 2, "0": 2, "3": 1, "1": 1}]');
INSERT INTO bothworlds_experiments VALUES (3, 'archived', 'archived', '325149a9723a7b3f', 1799405579967739, 1, 0, 0, 0, 0, 0, 2083229579851690, NULL, NULL, NULL, false, '[1799405579851690, 1799405580851690, {"1": 1}]');
INSERT INTO bothworlds_learners VALUES (1, '{"window":283824000.0,"default_reward":0.0,"learn_at_once":false,"bounds":[0.0,10.0],"clip":true,"floor":0.1,"slate":1}', '{"format":"bothworlds.bandit","version":1,"arms":["a","b","d"],"policy":{"name":"guarded-v1","half_life":null},"options":{"bounds":[0.0,10.0],"clip":true,"floor":0.1,"slate":1},"clipped":0,"player":{"key":3118649933908574482,"decisions":0,"feedbacks":12,"solved":0,"floored":[0.8444927201417423,0.15550727985825777,0.0],"solved_loss":[0.0,0.0,0.0],"plays":[6.0,3.0,0.0],"outcomes":[6.0,3.0,0.0],"total_loss":[4.88,2.9699999999999998,0.0],"joined":[0.0,0.0,0.0],"latest_join":0,"latest_removal":0,"restarted":0,"in_rewards":1},"state":{"distribution":[0.3333333333333333,0.3333333333333333,0.3333333333333333],"sensitivity":[0.0,0.0,0.0],"multiplier":0.0,"cumulative_loss":[0.0,0.0,0.0],"key":1372483228326361758,"rounds":0,"decisions":0,"serial":0,"waiting":0,"prediction":[0.7904562536390938,0.8186646473667534,0.7904562536390938],"beta":[1.2,1.2,1.2],"age":12.0,"level":0.7946442311723149,"recent_loss":0.7783832036314087,"recent_variance":0.08444621565590997,"offset":[-0.004187977533221098,0.02402041619443848,-0.004187977533221098],"share":[0.48717948717948717,0.2564102564102564,0.0],"evidence":[3.744106220737113,2.7279283647360244,0.0],"squares":[0.5758451721591563,0.3963874096745202,0.0],"leader_loss_then":[2.3258499212660726,1.7395756883699636,0.0],"streak":[0.0,0.0,0.0],"last_serial":0,"sweep":0,"disorder":0,"own_loss":0.0,"surprises":0.0,"surprises_before":[0.0,0.0,0.0],"arms_added":1},"ledger":{"owner":3532511984612280,"oldest":0,"answered":"eJwDAAAAAAE="}}', '{"version":1,"bounds":[0.0,10.0],"slate":1,"losses":false,"arms":["a","b","7"],"paired":true,"plain":"AAAAAAAAGEDsUbgehevxPwAAAAAAABhA7FG4HoXr8T/kP6Tfvg7wPwAAAAAAAAhAuh6F61G4nj8AAAAAAAAIQLoehetRuJ4/lct/SL99TT8AAAAAAAAIQHsUrkfhevA/AAAAAAAACEB7FK5H4XrwP/kP6bevA/A/","weighted":"gFCAxmU8JkDYoDnhJ6QJQKyK+DVjjDhAMi+rbK3VIkDRp/AKaQYiQN+2bCSCbC5ADNejcD0Ktz9U5wKzBLdZQEnhehSuR9E/heLHmLuWgD9+8eL9cTMuQCw5xHiGYSJAAUgd5WU0WUDiwjGTrcVUQEAO+prqtFRA","pairs":"AAAAAAAAGEDsUbgehevxPwAAAAAAABhA7FG4HoXr8T/kP6Tfvg7wP7ROy+jTcQRAMNRQDhWu8D8gPErgCZ4AQJe9aeL9gfA/IAMnVuYD8D9M8zUxw38EQJgbapW1rvA/HLlK5u6hAEDGhR/AKoLwPwJEua7nA/A/AAAAAAAACEC6HoXrUbiePwAAAAAAAAhAuh6F61G4nj+Vy39Iv31NPwAAAAAAAAhAuh6F61G4nj8AAAAAAAAIQLoehetRuJ4/lct/SL99TT8AAAAAAAAIQLoehetRuJ4/AAAAAAAACEC6HoXrUbieP5XLf0i/fU0/AAAAAAAACEB7FK5H4XrwPwAAAAAAAAhAexSuR+F68D/5D+m3rwPwP3czG9s45wdAaHvk/VJJ8D/aD3F0vs4HQC40kDBeGPA/WV+WQVlC7z8AAAAAAAAIQHsUrkfhevA/AAAAAAAACEB7FK5H4XrwP/kP6bevA/A/"}', '["a","b","7","d"]', '[1799405579674417, 16777216000000, [{"a": 2, "b": 2, "7": 2}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {"7": 1, "a": 4, "b": 1}]]');
INSERT INTO bothworlds_learners VALUES (2, '{"window":283824000.0,"default_reward":0.0,"learn_at_once":true,"bounds":[0.0,1.0],"clip":false,"floor":0.0,"slate":2}', '{"format":"bothworlds.bandit","version":1,"arms":[0,1,2,3],"policy":{"name":"lb-inf-v","horizon":null,"epsilon":0.2},"options":{"bounds":[0.0,1.0],"clip":false,"floor":0.0,"slate":2},"clipped":0,"player":{"key":-5824125158054813098,"decisions":0,"feedbacks":3,"solved":0,"floored":[0.0,0.0,0.0,0.0],"solved_loss":[1.5,0.5,-0.5,0.5],"plays":[1.0,1.0,1.0,0.0],"outcomes":[1.0,1.0,1.0,0.0],"total_loss":[1.0,0.5,0.0,0.0],"joined":[0.0,0.0,0.0,0.0],"latest_join":0,"latest_removal":0,"restarted":0,"in_rewards":1},"state":{"distribution":[0.4665837148720998,0.5005799141613264,0.5322564568052474,0.5005799141613264],"sensitivity":[0.027278628688175238,0.02632645058735717,0.025156114050772282,0.02632645058735717],"multiplier":0.0,"cumulative_loss":[2.25,1.0,-0.25,1.0],"key":-3838194460452098236,"rounds":3,"decisions":6,"serial":0,"waiting":12,"prediction":[0.75,0.5,0.25,0.5],"beta":[1.2021810237255777,1.2,1.2021810237255777,1.2],"plays":[1.0,1.0,1.0,0.0]},"ledger":{"owner":30944998512340,"oldest":0,"answered":"eJwDAAAAAAE="}}', '{"version":1,"bounds":[0.0,1.0],"slate":2,"losses":false,"arms":["0","1","2","3"],"paired":true,"plain":"AAAAAAAA8D8AAAAAAAAAAAAAAAAAAPA/AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA==","weighted":"AAAAAAAAEEAAAAAAAAAAAAAAAAAAADBAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAQQAAAAAAAABBAAAAAAAAAMEAAAAAAAAAwQAAAAAAAADBAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA==","pairs":"AAAAAAAA8D8AAAAAAAAAAAAAAAAAAPA/AAAAAAAAAAAAAAAAAAAAAAAAAAAAAPA/AAAAAAAAAAAAAAAAAADwPwAAAAAAAAAAAAAAAAAAAAAAAAAAAADwPwAAAAAAAAAAAAAAAAAA8D8AAAAAAAAAAAAAAAAAAAAAAAAAAAAA8D8AAAAAAAAAAAAAAAAAAPA/AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=="}', '["0","1","2","3"]', '[1799405579797486, 1000000, []]');
INSERT INTO bothworlds_learners VALUES (3, '{"window":283824000.0,"default_reward":0.0,"learn_at_once":false,"bounds":[0.0,1.0],"clip":false,"floor":0.0,"slate":1}', '{"format":"bothworlds.bandit","version":1,"arms":[0,1],"policy":{"name":"exp3-p","horizon":100,"delta":0.05},"options":{"bounds":[0.0,1.0],"clip":false,"floor":0.0,"slate":1},"clipped":0,"player":{"key":-7204250040594241471,"decisions":0,"feedbacks":0,"solved":0,"floored":[0.0,0.0],"solved_loss":[0.0,0.0],"plays":[0.0,0.0],"outcomes":[0.0,0.0],"total_loss":[0.0,0.0],"joined":[0.0,0.0],"latest_join":0,"latest_removal":0,"restarted":0,"in_rewards":0},"state":{"distribution":[0.5,0.5],"sensitivity":[0.0,0.0],"multiplier":0.0,"cumulative_loss":[0.0,0.0],"key":7032576380278070101,"rounds":0,"decisions":0,"serial":0,"waiting":0},"ledger":{"owner":3045730132815210,"oldest":0,"answered":"eJwDAAAAAAE="}}', '{"version":1,"bounds":[0.0,1.0],"slate":1,"losses":false,"arms":[],"paired":true,"plain":"","weighted":"","pairs":""}', '["0","1"]', '[1799405579851690, 1000000, []]');
INSERT INTO bothworlds_version VALUES (1, 0);
SELECT pg_catalog.setval('bothworlds_experiments_id_seq', 3, true);
ALTER TABLE ONLY bothworlds_aliases
    ADD CONSTRAINT bothworlds_aliases_pkey PRIMARY KEY (experiment, name);
ALTER TABLE ONLY bothworlds_decisions
    ADD CONSTRAINT bothworlds_decisions_experiment_id_key UNIQUE (experiment, id);
ALTER TABLE ONLY bothworlds_decisions
    ADD CONSTRAINT bothworlds_decisions_pkey PRIMARY KEY (number);
ALTER TABLE ONLY bothworlds_distributions
    ADD CONSTRAINT bothworlds_distributions_digest_key UNIQUE (digest);
ALTER TABLE ONLY bothworlds_distributions
    ADD CONSTRAINT bothworlds_distributions_pkey PRIMARY KEY (number);
ALTER TABLE ONLY bothworlds_experiments
    ADD CONSTRAINT bothworlds_experiments_name_key UNIQUE (name);
ALTER TABLE ONLY bothworlds_experiments
    ADD CONSTRAINT bothworlds_experiments_pkey PRIMARY KEY (id);
ALTER TABLE ONLY bothworlds_learners
    ADD CONSTRAINT bothworlds_learners_pkey PRIMARY KEY (experiment);
