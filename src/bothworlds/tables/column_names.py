"""Conventional column names and row labels, and the normalisation under which they are matched."""

import re
import unicodedata


def parse_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _parse_tiers(*tiers: str) -> dict[str, int]:
    """Map each whitespace-separated name, without underscores, to the index of its tier."""
    return {name.replace("_", ""): rank for rank, tier in enumerate(tiers) for name in tier.split()}


_ENTITIES = (
    "user visitor customer player client member account participant person subscriber "
    "recipient cookie unit"
)

# For each role, the rank of its names. The column with the lowest rank is taken.
NAME_RANKS = {
    "arm": _parse_tiers(
        "arm",
        "action item_id variant variation headline treatment",
        "arm_name arm_id variant_name variant_id variant_key variation_name variation_id "
        "variation_key experiment_variant experiment_variation test_variant ab_variant test_group "
        "ab_group ab_test_group experiment_group exp_group treatment_group variante",
        "group group_name bucket condition assignment version test_version gruppe",
        "ad ad_name creative creative_name banner caption subject subject_line promotion cohort",
        "ad_group ad_group_name ad_set ad_set_name",
        "campaign campaign_name",
    ),
    "reward": _parse_tiers("reward", "click conversion rewards clicked converted"),
    "loss": _parse_tiers("loss", "cost losses"),
    "probability": _parse_tiers(
        "probability", "propensity propensity_score pscore prob action_prob action_probability"
    ),
    "eligible": _parse_tiers("eligible"),
    "position_column": _parse_tiers("position"),
    "trials": _parse_tiers(
        "trials",
        "visitors users",
        "impressions impr",
        "views visits sessions sent",
        "n count sample_size samples participants exposures exposed recipients active_users "
        "observations nobs besucher impressionen",
        "pageviews delivered reach total",
    ),
    "successes": _parse_tiers(
        "successes",
        "clicks conversions converted orders signups wins",
        "link_clicks website_clicks click conversion success purchases purchase transactions "
        "key_events installs leads results opens enrollments converters klicks",
    ),
    "failures": _parse_tiers("failures not_converted non_conversions non_converted no_click"),
    "mean": _parse_tiers("mean avg average"),
    "variance": _parse_tiers("variance var"),
    "std": _parse_tiers("std sd stdev stddev std_deviation standard_deviation"),
    "event": _parse_tiers("event event_name event_type event_key", "action activity"),
    "unit": _parse_tiers(
        " ".join(f"{entity}_id {entity}" for entity in _ENTITIES.split()) + " uid key subject_id",
        "user_pseudo_id anonymous_id distinct_id full_visitor_id device_id",
    ),
    "record": _parse_tiers("event_id decision_id", "order_id transaction_id"),
    "group": _parse_tiers(
        "test test_id test_name experiment experiment_id experiment_name experiment_key exp_id "
        "ab_test clickability_test_id flag_key feature_flag",
        "group",
    ),
    "metric": _parse_tiers("metric metric_id metric_name goal goal_name"),
    "index": _parse_tiers("date time timestamp datetime round index"),
}
KNOWN_NAMES = {name for ranks in NAME_RANKS.values() for name in ranks}
# The names of a first column that numbers the rows.
ROW_LABELS = ("", "unnamed0", "t", "id", "index", "row", "round", "step", "period")

# These patterns are valid in both `re` and Polars.
_TOTAL = r"(?:(?:grand|sub)\W?)?(?:totals?|totale|summe|gesamt(?:ergebnis)?)"
TOTALS_PATTERN = rf"(?i)^\W*{_TOTAL}(?:\W*$|\s*:|\s+[-\u2013\u2014]\s)"
SUMMARY_PATTERN = rf"{TOTALS_PATTERN}|^\W*(?:sum|average|mean)\W*$"
UNASSIGNED_PATTERN = (
    r"(?i)^(?:\((?:not set|none|other|unassigned|not provided)\)|not set|unassigned|--)$"
)
CONTROL_PATTERN = r"(?i)(?:^|[\W_])(?:control|ctrl|baseline|holdout|original|placebo)(?:$|[\W_])"

_EXPOSURE_EVENT = re.compile(
    r"(?<!re)view(?:ed)?$|impression|expos|assign|visit|session|shown|^show$|decision|activat|enter"
    r"|bucket|^land|^load|engagement|^scroll$|^(?:experiment)?start(?:ed)?$|^sent$|^delivered$"
)
_QUALIFIERS = re.compile(
    r"^\s*(?:(?:#|number|no\.?)[\s_]*of[\s_]+|(?:num|n|total|unique|cumulative|cum)[\s_]+)+|\s*[(\[].*[)\]]\s*$",
    re.IGNORECASE,
)


def split_header(header: str) -> list[str]:
    """Split a column name into case-folded words, at punctuation and camel-case boundaries."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", header))
    return re.findall(r"[^\W_]+", spaced.casefold())


def normalize_header(header: str) -> str:
    """Remove letter case, whitespace and punctuation from a column name."""
    return "".join(split_header(header))


def get_header_key(header: str) -> str:
    """Return the key for `NAME_RANKS`, without qualifiers such as "# of", "total" or "(USD)"."""
    text = unicodedata.normalize("NFKC", header)
    return "" if is_distribution_header(header) else normalize_header(_QUALIFIERS.sub("", text))


def is_exposure_event(name: str) -> bool:
    """Return whether an event, such as "page_view", marks a visit and not a conversion."""
    return bool(_EXPOSURE_EVENT.search(normalize_header(name)))


def is_distribution_header(header: str) -> bool:
    """Return whether a column holds one arm's probability in each row, as `p:<arm>` does."""
    return header.lstrip()[:2].lower() == "p:"
