def test_a_signal_in_a_later_pipeline_is_still_a_crash(ttlit, repository):
    """With --list-passes each pass is a pipeline of its own, as in a worker that has compiled before."""
    file = repository / "ir_tests/regressions/ws_persistent_sm100.ttir"
    done = ttlit("run", file, "--triton", "3.6.0", "--device", "none", "--list-passes")
    assert ": crash: " in done.stderr
    assert "NVWSInsertAref): killed by" in done.stderr
