from pathlib import Path

import numpy as np
import pytest
from motor_lines import write_record

import ortdaq as od

BLIP = od.Waveform(np.arange(8.0), 0.1, ["x"], ["g"])


def records(folder, *names, **properties):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        write_record(folder / name, BLIP, **properties)


def units(folder, **settings):
    with od.open_data_set(folder, **settings) as data_set:
        return [(u.serial, u.variant, u.good, [Path(f).name for f in u.files]) for u in od.list_units(data_set)]


def test_properties_name_the_units_and_a_serials_records_stay_together(tmp_path):
    records(tmp_path, "a.tdms", "later/b.tdms", **{"Serial Number": 7, "Variant": "A", "Result": "OK"})
    records(tmp_path, "c.tdms", serial="8", variant="a", label="noisy")
    records(tmp_path, "d.tdms", serial="8", variant="A", label="good")
    (tmp_path / "notes.txt").write_text("not a record", encoding="utf-8")
    assert units(tmp_path) == [("7", "A", True, ["a.tdms", "b.tdms"]), ("8", "A", False, ["c.tdms"])]


def test_a_pattern_reads_names_and_folders_and_wins_over_properties(tmp_path):
    records(tmp_path, "A/S-1_i.O._1.tdms", "A/S-1_i.O._2.TDMS", "B/S-2_worn_1.tdms", "stray.tdms", label="wrong")
    with pytest.warns(od.OrtdaqWarning, match="do not match.*stray"):
        found = units(tmp_path, pattern="{variant}\\{serial}_{label}_*.tdms", good="i.o.")
    assert found == [
        ("S-1", "A", True, ["S-1_i.O._1.tdms", "S-1_i.O._2.TDMS"]),
        ("S-2", "B", False, ["S-2_worn_1.tdms"]),
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (
            'File,Serial No.,Variant,Label\r\n007.tdms,007,Größe 1,good\r\n008,008,Größe 1,"worn, badly"\r\n',
            "utf-8-sig",
        ),
        ("sep=;\r\nSerial;Variant;Label;\r\n7;Größe 1;Good ;\r\n8;Größe 1;worn;\r\n;;;\r\n", "cp1252"),
        ("Motors\t\t\r\nlabel\tserial\tvariant\r\nPASS\t007\tGröße 1\r\nFAIL\t008\tGröße 1", "utf-16"),
    ],
)
def test_a_table_reads_as_excel_saves_it(tmp_path, text, encoding):
    records(tmp_path, "007.tdms", "008.tdms")
    (tmp_path / "units.csv").write_bytes(text.encode(encoding))
    expected = [("007", "Größe 1", True, ["007.tdms"]), ("008", "Größe 1", False, ["008.tdms"])]
    assert units(tmp_path, table=tmp_path / "units.csv") == expected


def test_what_is_left_out_is_named(tmp_path):
    records(tmp_path, "1.tdms", "2.tdms")
    (tmp_path / "3.tdms").write_bytes(b"")
    (tmp_path / "units.csv").write_text("serial,label\n1,good\n9,good\n", encoding="utf-8")
    with pytest.warns(od.OrtdaqWarning) as caught:
        assert units(tmp_path, table=tmp_path / "units.csv") == [("1", "default", True, ["1.tdms"])]
    unreadable, unused, unlabelled = (str(warning.message) for warning in caught)
    assert "3.tdms" in unreadable and '"9"' in unused and "2.tdms" in unlabelled


def test_unlabelled_records_are_never_taken_for_good_ones(tmp_path):
    records(tmp_path, "1.tdms")
    with pytest.raises(od.OrtdaqError, match="default_label"):
        units(tmp_path)
    with pytest.warns(od.OrtdaqWarning, match="each file counts as a unit"):
        assert units(tmp_path, default_label="good") == [("1", "default", True, ["1.tdms"])]


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        ("serial,label\n1,good\n01,bad", {}, "disagree"),
        ("Nummer,Urteil\n1,good", {}, "other headings"),
        ("serial,label\n1,good", {"variant": "Typ"}, 'no record has a "Typ"'),
        ("serial,label\n1,good", {"pattern": "{serail}"}, 'did you mean "serial"'),
        ("serial,label\n1,good", {"patern": "x"}, 'did you mean "pattern"'),
    ],
)
def test_mistakes_are_refused(tmp_path, table, settings, message):
    records(tmp_path, "1.tdms")
    (tmp_path / "units.csv").write_text(table, encoding="utf-8")
    with pytest.raises(od.OrtdaqError, match=message):
        units(tmp_path, table=tmp_path / "units.csv", **settings)
