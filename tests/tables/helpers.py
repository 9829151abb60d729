import numpy as np

from bothworlds.tables import Log, read_dataset


def read_experiment(source, **options):
    """Read a source that holds one experiment."""
    (experiment,) = read_dataset(source, **options).experiments.values()
    return experiment


def read_notes(source, **options):
    return " ".join(read_dataset(source, **options).notes)


def read_log_columns(source, **options):
    log = read_experiment(source, **options)
    arms = [log.arms[arm] for arm in log.played]
    return {"arm": arms, "reward": list(log.outcomes), "probability": list(log.probabilities)}


def get_totals(experiment):
    """Return each arm's count and sum of outcomes."""
    if isinstance(experiment, Log):
        counts, sums = (np.bincount(experiment.played, w) for w in (None, experiment.outcomes))
    else:
        counts, sums = experiment.counts, experiment.counts * experiment.means
    return {arm: (n, round(s, 6)) for arm, n, s in zip(experiment.arms, counts, sums, strict=False)}


def read_totals(source, **options):
    return get_totals(read_experiment(source, **options))


def format_csv(header, row_template, row_count=40, **columns):
    """Format rows in which `{i}` is the row index, and each keyword's values repeat in turn."""
    rows = (
        row_template.format(
            i=i, **{key: values[i % len(values)] for key, values in columns.items()}
        )
        for i in range(row_count)
    )
    return "\n".join([header, *rows, ""])
