"""The examples that users are shown."""

from pathlib import Path

import gpulap
import nbformat
from nbclient import NotebookClient

DOCS = Path(__file__).parents[2] / "docs"


def test_the_notebook_runs():
    notebook = nbformat.read(DOCS / "tour.ipynb", as_version=4)
    NotebookClient(notebook, timeout=120, kernel_name="python3").execute()
    shown = [it for cell in notebook.cells for it in cell.get("outputs", []) if "data" in it]
    tables = "".join(it.data.get("text/html", "") for it in shown)
    assert all(it in tables for it in ["<table", "<iframe", "is wrong", "The candidate is right"])


def test_the_manual_names_all_that_is_public():
    manual = (DOCS / "python.md").read_text(encoding="utf-8")
    names = [it for it in gpulap.__all__ if not it.startswith("_")]
    assert [it for it in names if f"`{it}" not in manual and f"gpulap.{it}" not in manual] == []
    assert [it for it in names if not getattr(gpulap, it).__doc__] == []
