"""Names that only look like a header's or a measurement's."""

import numpy as np
import pandas as pd
import pytest

from ordsvm import InputError
from ordsvm._columns.training_table import read_dataset

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RANDOM.normal(size=60).round(3), "y": np.arange(60) % 3})


@pytest.mark.parametrize("name", ["uid", "userid", "CUSTOMERID"])
def test_a_party_id_that_never_repeats_is_left_out(name):
    table = TABLE.assign(**{name: RANDOM.permutation(600)[:60]}, lipid=RANDOM.permutation(60))
    with pytest.warns(UserWarning, match=f"only identify rows: '{name}'\\."):
        assert [x.name for x in read_dataset(table, "y").columns] == ["x", "lipid"]


def test_a_target_named_by_its_place_makes_no_row_the_header(tmp_path):
    TABLE.to_csv(path := tmp_path / "table.csv", header=False, index=False)
    with pytest.raises(InputError, match=r"line 3.*--header 3.*column1 to column2"):
        read_dataset(path, "2")
    TABLE.set_axis([0, 1], axis=1).to_csv(path, index=False)
    assert len(read_dataset(path, "1").ranks) == 60
