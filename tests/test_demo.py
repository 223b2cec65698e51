import paperdesk


def test_the_demo_runs_twice_to_the_same_result_and_trains_once(cli, workspace, tmp_path, monkeypatch):
    first = cli("demo")
    trained = paperdesk.models()
    second = cli("demo")
    assert (first.returncode, first.stdout) == (0, second.stdout)
    assert paperdesk.models()["trained_at"].tolist() == trained["trained_at"].tolist()
    assert len(trained) == 4
    assert paperdesk.account("demo-backtest").record.broker == "backtrader"
    assert len(paperdesk.account("demo-live").days) == 10
    assert len(paperdesk.fills("demo-live")) >= 6
    assert (workspace.root / "demo.html").stat().st_size > 0

    monkeypatch.chdir(tmp_path)
    *suggested, endless = [line.split()[1:] for line in first.stdout.partition("Try next:\n")[2].splitlines()]
    assert endless == ["serve"]
    assert [cli(*words).returncode for words in suggested] == [0] * 5
