"""The reader of NASA's original files, on generated files of the documented layout."""

import hashlib
import io
import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from scipy.io import savemat

from rulbench.datasets import mosfet_raw

START = 734213.5578001041
EMPTY = np.empty((0, 0))


def make_record(minute, channels, start=START):
    day = start + minute / 1440
    return {"date": "03/16/2010", "nanosec_time": 0, "timeEpoch": day, "timeDomain": channels}


def make_steady_record(minute, flange=230.0, start=START):
    channels = {
        "supplyVoltage": 4.0,
        "packageTemperature": 200.0,
        "drainSourceVoltage": 3.0,
        "drainCurrent": 0.1,
        "flangeTemperature": flange,
    }
    return make_record(minute, channels, start)


def make_transient_record(minute, ohms, start=START, samples=500):
    """The gate is on for 101 samples, where the resistance runs from `ohms` to `ohms + 0.4`."""
    gate, volts, amperes = np.zeros(samples), np.full(samples, 4.0), np.full(samples + 3, 1e-3)
    gate[100:201], amperes[100:201] = 15, 2
    volts[100:201] = 2 * np.linspace(ohms, ohms + 0.4, 101)
    channels = {
        "dt": 2e-6,
        "gateSignalVoltage": gate,
        "gateSourceVoltage": gate,
        "drainSourceVoltage": volts[:-1],
        "drainCurrent": amperes,
    }
    return make_record(minute, channels, start)


def serialize_mat(steady_records, transient_records):
    def build_structs(records):
        fields = [(name, object) for name in make_record(0, {})]
        return np.array([tuple(record.values()) for record in records], dtype=fields)

    measurement = {
        "pwmTempControllerState": {"time": "", "timeEpoch": START, "lowTemp": 229, "highTemp": 230},
        "transient": build_structs(transient_records),
        "steadyState": build_structs(steady_records),
    }
    buffer = io.BytesIO()
    savemat(buffer, {"measurement": measurement})
    return buffer.getvalue()


def generate_run(minutes, ohms, start=START, samples=500):
    return serialize_mat(
        [make_steady_record(minute, start=start) for minute in range(minutes + 1)],
        [make_transient_record(minute + 0.5, ohms, start, samples) for minute in range(minutes)],
    )


def parse_history(*files):
    return mosfet_raw.resample_runs([mosfet_raw.parse_run(content) for content in files])


def test_history_has_seven_features():
    history = parse_history(generate_run(2, 0.5))
    assert history.time.tolist() == [1, 2]
    np.testing.assert_allclose(history.sensors, [[4, 3, 0.1, 200, 230, 0.6, 0.8]] * 2)


def test_invalid_records_are_ignored():
    blank = dict.fromkeys(make_record(0, {}), EMPTY)
    no_waveforms = make_record(1.2, dict.fromkeys(make_transient_record(0, 0)["timeDomain"], EMPTY))
    gate_off = make_transient_record(1.3, 9.0)
    gate_off["timeDomain"]["gateSignalVoltage"][:] = 0
    year_1903 = 695422.0
    steady = [blank, make_steady_record(0, 20, year_1903), make_steady_record(0)]
    steady += [make_steady_record(0.3, -2275), make_steady_record(2), make_steady_record(1)]
    steady += [make_record(1.2, EMPTY), make_steady_record(1.5, 1400)]
    transient = [make_transient_record(0, 9.0, year_1903), make_transient_record(0.5, 0.5), blank]
    transient += [no_waveforms, gate_off, make_transient_record(1.5, 0.5)]
    expected = parse_history(generate_run(2, 0.5)).sensors
    np.testing.assert_array_equal(parse_history(serialize_mat(steady, transient)).sensors, expected)


def test_runs_are_concatenated_without_pauses():
    files = generate_run(2, 0.5), serialize_mat([], []), generate_run(1, 1.5, START + 3)
    np.testing.assert_allclose(parse_history(*files).sensors[:, -2], [0.6, 0.6, 1.6])


def test_rows_ignore_later_readings():
    rng = np.random.default_rng(0)
    temperatures = [(minute / 2, rng.uniform(200, 250)) for minute in range(17)]
    resistances = [(minute, rng.uniform()) for minute in (1.1, 1.9, 2.05, 5.01, 5.9, 7.5)]

    def parse_until(cutoff):
        steady = [make_steady_record(t, flange) for t, flange in temperatures if t <= cutoff]
        transient = [make_transient_record(t, ohms) for t, ohms in resistances if t <= cutoff]
        return parse_history(serialize_mat(steady, transient)).sensors

    for cutoff in range(1, 8):
        np.testing.assert_array_equal(parse_until(cutoff), parse_until(8)[:cutoff])


@pytest.fixture
def install_files(tmp_path, monkeypatch):
    """A function that generates each of NASA's files, optionally in a nested archive."""
    monkeypatch.setenv("RULBENCH_DATA", str(tmp_path))
    directory = tmp_path / "mosfet-raw"
    directory.mkdir()

    def write_files(get_content, archived=False):
        files = {name: get_content(name) for name in mosfet_raw.SOURCE.checksums}
        checksums = {name: hashlib.sha256(files[name]).hexdigest() for name in files}
        monkeypatch.setattr(mosfet_raw, "SOURCE", replace(mosfet_raw.SOURCE, checksums=checksums))
        files["test_rampup.mat"] = b"not a published run"
        if not archived:
            for name, content in files.items():
                (directory / name).write_bytes(content)
            return
        with (
            zipfile.ZipFile(directory / "13.zip", "w", zipfile.ZIP_DEFLATED) as outer,
            outer.open("13. MOSFET Thermal Overstress Aging/v0.zip", "w") as stream,
            zipfile.ZipFile(stream, "w") as inner,
        ):
            for name in sorted(files, reverse=True):
                inner.writestr(f"v0/{name}", files[name])

    return write_files


@pytest.mark.parametrize("archived", [False, True])
def test_task_has_lifetimes_and_folds_of_mosfet(install_files, archived):
    runs = {str(run): generate_run(1, run) for run in range(1, 8)}
    install_files(lambda name: runs[name.removesuffix(".mat")[-1]], archived)
    fleet = mosfet_raw.load()
    assert (len(fleet.units), len(fleet.folds)) == (22, 5)
    assert {unit.id for unit in fleet.unassigned} == {"8", "9", "11", "28", "31"}
    assert (fleet.by_id["36"].life, fleet.by_id["8"].life) == (251, None)
    np.testing.assert_allclose(fleet.by_id["8"].history.sensors[:, -2], np.arange(1, 8) + 0.1)


def test_load_keeps_one_file_in_memory(install_files):
    content = generate_run(1, 0.5, samples=10_000)
    install_files(lambda name: content)
    tracemalloc.start()
    try:
        mosfet_raw.load()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(mosfet_raw.SOURCE.checksums) > 50
    assert peak < 6 * len(content)
