HEADER = "Step Id,Name,Type,Accelerator Core,Start Time(us),Duration(us),Input Shapes,Output Shapes\n"


def run_of_rows(tmp_path, open_run, *rows):
    (tmp_path / "kernel_details.csv").write_text(HEADER + "\n".join(rows))
    return open_run(tmp_path)


def test_the_twin_of_a_collective_is_no_compute_and_no_second_call(tmp_path, open_run):
    run = run_of_rows(
        tmp_path,
        open_run,
        "1,mm,MatMul,AI_CORE,0,60,,",
        "1,hcom_allReduce__503_1_1,hcom_allReduce_,COMMUNICATION,60,40,,",
        "1,allreduceAicpuKernel,allreduceAicpuKernel,AI_CPU,60,40,,",
    )
    report = run.report()
    assert (report.ranks[0].device_time.compute_ns, report.ranks[0].device_time.communication_ns) == (60_000, 40_000)
    assert "ai_cpu_fallback" not in {finding.code for finding in report.findings}
    assert run.table("collectives", 0)["name"].to_pylist() == ["hcom_allReduce__503_1_1"]


def test_a_grouped_product_and_its_weight_gradient(tmp_path, open_run):
    run = run_of_rows(
        tmp_path,
        open_run,
        '1,forward,GroupedMatmul,AI_CORE,0,60,"64,16;4,16,8;;4","64,8"',
        '1,gradient,GroupedMatmul,AI_CORE,60,60,"64,16;64,8;;4","4,16,8"',
    )
    assert run.table("arithmetic", 0)["shape_flops"].to_pylist() == [2 * 64 * 16 * 8] * 2
