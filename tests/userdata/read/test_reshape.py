"""Compressed files, directories, and long and wide tables."""

import tarfile
import zipfile
from compression import zstd

import numpy as np
import pandas as pd
import pytest
from helpers.table_factories import (
    get_fleet_contents,
    read_contents,
    read_user_fleet,
    simulate_table,
)

from rulbench import DataError
from rulbench.userdata.read import files


@pytest.fixture
def table():
    return simulate_table(lives=(100, 150, 120, 130))[
        ["unit", "day", "temp", "wear", "failed"]
    ].round(4)


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.xz", "zip", "csv.tar.gz"])
def test_compressed_file_is_read_or_rejected_if_truncated(table, tmp_path, suffix):
    table.to_csv(path := tmp_path / f"pumps.{suffix}", index=False)
    fleet = read_user_fleet(path)
    assert (fleet.name, get_fleet_contents(fleet)) == ("pumps", read_contents(table))
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(DataError, match="cannot decompress"):
        read_user_fleet(path)


def test_zstandard_file_is_read_or_rejected_if_corrupt(table, tmp_path):
    content = zstd.compress(table.to_csv(index=False).encode())
    (path := tmp_path / "pumps.csv.zst").write_bytes(content)
    fleet = read_user_fleet(path)
    assert (fleet.name, get_fleet_contents(fleet)) == ("pumps", read_contents(table))
    for corrupt_content in (content[:200], content[1:]):
        path.write_bytes(corrupt_content)
        with pytest.raises(DataError, match="cannot decompress"):
            read_user_fleet(path)


@pytest.mark.parametrize(("suffix", "mode"), [("csv.tar", "w"), ("tar.zst", "w:zst")])
def test_tar_archive_is_read_and_named_without_suffixes(table, tmp_path, suffix, mode):
    table.to_csv(member := tmp_path / "pumps.csv", index=False)
    with tarfile.open(path := tmp_path / f"pumps.{suffix}", mode) as archive:
        archive.add(member, member.name)
    fleet = read_user_fleet(path)
    assert (fleet.name, get_fleet_contents(fleet)) == ("pumps", read_contents(table))


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("mark", ["|", ";", ",", " "])
def test_delimiter_inside_ids_does_not_split_rows(table, tmp_path, separator, mark):
    table["unit"] = f"7{mark}" + table.unit
    table.to_csv(path := tmp_path / "pumps.csv", sep=separator, index=False)
    assert read_contents(path) == read_contents(table)


@pytest.mark.parametrize("label", [None, "mean"])
def test_summary_block_below_readings_is_named(table, tmp_path, label):
    wide = table.pivot(index="day", columns="unit", values="wear").reset_index()
    footer = pd.DataFrame({"day": [None, label, label], "F0": [None, "at 30", 0.9]})
    pd.concat([wide, footer]).to_csv(path := tmp_path / "wide.csv", index=False)
    with pytest.raises(DataError, match="rows 33 to 34 are a summary block") as error:
        read_user_fleet(path, unit=None, event=None, wide=True)
    assert "--missing" not in str(error.value)


def test_archive_with_several_members_is_rejected(table, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "two.zip", "w") as archive:
        archive.writestr("a.csv", table.to_csv())
        archive.writestr("b.csv", table.to_csv())
    with pytest.raises(DataError, match="pass the file or the directory"):
        read_user_fleet(path)


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.xz", "zip", "tar.gz"])
def test_size_limit_applies_to_decompressed_bytes(table, tmp_path, monkeypatch, suffix):
    table.to_csv(path := tmp_path / f"large.{suffix}")
    assert len(files.read_table(path)) == len(table)
    monkeypatch.setattr(files, "MAX_BYTES", path.stat().st_size + 1)
    with pytest.raises(DataError, match="size limit"):
        read_user_fleet(path)


def test_long_table_is_pivoted_by_tag(table, tmp_path):
    long = table.melt(["unit", "day", "failed"], var_name="tag").sample(frac=1, random_state=0)
    long.assign(uom=long.tag.str[0]).to_csv(path := tmp_path / "long.csv", index=False)
    assert read_contents(path, tag="tag", value="value") == read_contents(table)
    with pytest.raises(DataError, match="--tag and --value"):
        read_user_fleet(path)
    with pytest.raises(DataError, match="duplicate for this unit and time"):
        read_user_fleet(pd.concat([long, long[:1]]), tag="tag", value="value")
    long.iloc[0, long.columns.get_loc("tag")] += "."
    assert read_contents(long, tag="tag", value="value") == read_contents(table)
    flag_as_tag = table.melt(["unit", "day"], var_name="tag")
    assert read_contents(flag_as_tag, tag="tag", value="value") == read_contents(table)


def test_asynchronous_tags_keep_sensor_interval(table):
    long = table.melt(["unit", "day"], var_name="tag")
    fleet = read_user_fleet(
        long.assign(day=long.day + 0.3 * (long.tag == "temp")), tag="tag", value="value"
    )
    assert (fleet.facts.step, fleet.facts.sensors) == (5, ("temp", "wear"))
    assert [unit.life for unit in fleet.units] == [100, 150, 120, 130]


def test_wide_table_is_melted_by_unit(table, tmp_path):
    table.pivot(index="day", columns="unit", values="wear").to_csv(path := tmp_path / "wide.csv")
    expected = read_contents(table.drop(columns="temp"))
    assert read_contents(path, unit=None, event=None, wide=True) == expected
    for unit in (None, "unit"):
        with pytest.raises(DataError, match="pass --wide"):
            read_user_fleet(path, unit=unit, event=None)


def test_missing_option_accepts_text_and_numbers(table):
    rows, codes = [3, 30, 40, 50], ["NO DATA", "bad", "#DIV/0!", -1]
    blank = table.assign(wear=table.wear.mask(table.index.isin(rows)))
    table = table.astype({"wear": object})
    table.loc[rows, "wear"] = codes
    fleet = read_user_fleet(table, missing=["no data", "BAD", "#DIV/0!", "-1.0"])
    assert get_fleet_contents(fleet) == read_contents(blank)
    assert "4 missing readings" in fleet.summary
    with pytest.raises(DataError, match=r'row 4: .* --missing "NO DATA" --missing "bad"'):
        read_user_fleet(table)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="unit"), "no ids, add a column"),
        (lambda t: t.loc[t.index.repeat(3)].assign(phase=np.tile([0, 1, 2], len(t))), "many rows"),
        (lambda t: t.assign(unit="M", failed=1), "restarts after a repair"),
        (lambda t: t.astype(str).agg(" ".join, axis=1).to_frame("line"), "in one cell"),
    ],
)
def test_unsupported_shape_error_gives_remedy(table, change, message):
    with pytest.raises(DataError, match=message):
        read_user_fleet(change(table))


def test_unsupported_format_error_gives_remedy(tmp_path):
    (path := tmp_path / "fleet.mat").write_bytes(b"MATLAB 5.0\xff")
    with pytest.raises(DataError, match=r"fleet\.mat.*as CSV.*as a DataFrame"):
        read_user_fleet(path)


def test_directory_rejects_extra_file_unless_it_is_failure_log(table, tmp_path):
    for name, rows in table.groupby("unit"):
        rows.drop(columns=["unit", "failed"]).to_csv(tmp_path / f"{name}.csv", index=False)
    log = tmp_path / "0-overview.csv"
    table.query("failed == 1")[["unit", "day"]].to_csv(log, index=False)
    with pytest.raises(DataError, match=r"correct 0-overview\.csv, or move it out"):
        read_user_fleet(tmp_path, unit=None, event=None)
    assert read_contents(tmp_path, unit=None, event=None, failures=log) == read_contents(table)
