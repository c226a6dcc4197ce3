import time

from pixelrag.engine.progress import progress_bar


def test_a_log_gets_whole_lines_and_none_for_quick_work(capsys, monkeypatch):
    assert list(progress_bar("embed", "tile", 3, range(3))) == [0, 1, 2]
    assert capsys.readouterr().err == ""

    monkeypatch.setattr("pixelrag.engine.progress.LOGGED_EVERY", 0.01)
    with progress_bar("embed", "tile", 3, initial=1) as bar:
        for _ in range(2):
            time.sleep(0.02)
            bar.update()
    first, second, end = capsys.readouterr().err.split("\n")
    assert "2/3" in first and "3/3" in second and end == "" and "\r" not in first + second
