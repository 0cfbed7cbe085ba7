import html
import os
import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[1] / "examples" / "ising.ipynb"


def test_the_notebook_runs_in_a_real_kernel_and_shows_tables_and_plots(tmp_path, monkeypatch):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells), "store it without outputs"
    for name in "IPYTHONDIR", "JUPYTER_DATA_DIR":  # so that no kernel or profile of the user's runs
        monkeypatch.setenv(name, os.fspath(tmp_path / name))
    monkeypatch.delenv("MPLBACKEND", raising=False)

    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}, timeout=300).execute()

    outputs = [output for cell in cells for output in cell.outputs]
    shown = [output.data for output in outputs if "data" in output]
    tables = [data["text/html"] for data in shown if "text/html" in data]
    assert len(tables) == 3 and "compiled" in tables[0] and "actors" not in tables[0]
    assert sum("image/png" in data for data in shown) == 1
    assert all("<img src=" in table for table in tables[1:])
    page = html.unescape(re.search(r'srcdoc="([^"]*)"', tables[1])[1])
    assert "round by round" in page and "around = await site.gather(spins" in page
