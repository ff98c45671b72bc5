"""Scoring a file of predictions

The test rows are those of the benchmark of reading, without repeated pairs, and the predictions are
in another order. Each contestant is a whole command, from Python's start to the printed MSE. pandas
reads both files with its default engine or with Arrow's, whichever is faster, merges them one to
one, and takes the mean. fastrev also gives the MAE, the RMSE and their intervals.
"""

import json
import subprocess
import sys

import numpy as np
import pytest
from test_read import race_in_turns, ratings

N_ROWS = 1_000_000
WITH_PANDAS = """
import sys
import pandas as pd
predictions, test = (pd.read_csv(path, engine=sys.argv[3]) for path in sys.argv[1:3])
both = test.merge(predictions, on=["user", "item"], how="left", validate="one_to_one")
print(((both["prediction"] - both["rating"]) ** 2).mean(skipna=False))
"""


def output_of(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, check=True)
    return json.loads(done.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("ids", ["string", "integer"])
def test_a_file_of_predictions(record, tmp_path, ids):
    test = ratings(N_ROWS, ids).to_pandas().drop_duplicates(["user", "item"])
    predictions = test[["user", "item"]].sample(frac=1, random_state=0)
    predictions["prediction"] = np.random.default_rng(0).uniform(1, 5, len(test))
    files = tmp_path / "predictions.csv", tmp_path / "test.csv"
    predictions.to_csv(files[0], index=False)
    test.to_csv(files[1], index=False)

    ours, *theirs = race_in_turns(
        record,
        f"Score {len(test):,} predictions, {ids} ids",
        N_ROWS,
        lambda: output_of("-m", "fastrev", "evaluate", *files, "--json")["mse"],
        lambda: output_of("-c", WITH_PANDAS, *files, "c"),
        lambda: output_of("-c", WITH_PANDAS, *files, "pyarrow"),
    )
    assert theirs == pytest.approx([ours, ours])
