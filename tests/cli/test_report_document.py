import re

from samples.loops import unmarked
from samples.traces import kernel, write_trace
from tracelens.cli.documents import print_document
from tracelens.cli.options import Format
from tracelens.cli.report_document import report_document


def test_the_report_names_the_device_gives_shares_and_ends_with_its_info(tmp_path, open_run, capfd):
    events = [*unmarked(4), kernel("void lib::fill<float>(float*)", 0, 10_000)]
    devices = [{"id": 0, "name": "NVIDIA H100 80GB HBM3"}]
    result = open_run(write_trace(tmp_path / "a.json", events, deviceProperties=devices)).report(top=2)
    print_document(report_document(result, []), Format.TEXT)
    text = capfd.readouterr().out
    assert "Rank 0 ran on NVIDIA H100 80GB HBM3. No steps are marked" in text
    assert re.findall(r"^ +(\w+): ", text, re.MULTILINE) == ["Cause", "Advice", "Gain"]
    assert "Gain:   110.00 ms in the recording, by replay\n" in text
    assert re.search(r"lib::fill<float> +1 +10.00 ms +20.0%", text)
    assert text.index("host operators") < text.index("the work repeats 4 times")
    assert result.ranks[0].kernels[1].name == "void lib::fill<float>(float*)"
