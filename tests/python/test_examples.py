"""The examples, and the Python snippets of the README and the manual."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import voxnear

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run(page, request, tmp_path, monkeypatch):
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))
    if "import torch" in code:
        request.getfixturevalue("torch")
    monkeypatch.chdir(tmp_path)
    exec(compile(code, page.name, "exec"), {"__name__": "__main__"})


def test_links_lead_to_files_and_headings_and_reach_every_example_and_page():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    reached = set()
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
        for name, anchor in re.findall(r"\]\((?!https:)([^#)]*)#?([^)]*)\)", prose):
            target = (page.parent / name).resolve() if name else page
            assert target.exists(), f"{page.name} links to {name}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {name}#{anchor}"
            reached.add(target)
    wanted = [*ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py"), *ROOT.glob("examples/*.c*")]
    assert [path.name for path in wanted if path.resolve() not in reached] == []


def test_the_recipes_give_scikit_learns_graphs():
    neighbors = pytest.importorskip("sklearn.neighbors")
    page = (ROOT / "docs/migrating.md").read_text().split("## scikit-learn")[1].split("\n## ")[0]
    made = {"np": np}
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)), made)
    x, k = made["x"].astype(np.float64), made["k"]
    assert abs(made["graph"] - neighbors.kneighbors_graph(x, k, mode="distance")).max() < 1e-5
    assert (
        abs(made["within"] - neighbors.radius_neighbors_graph(x, 6, mode="distance")).max() < 1e-5
    )
    cosine = neighbors.NearestNeighbors(n_neighbors=k, metric="cosine").fit(x).kneighbors(x)[0]
    np.testing.assert_allclose(made["cosine_distances"], cosine, atol=1e-6)


def test_the_demo_finishes_both_jobs(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/demo.py"], cwd=tmp_path, check=True)
    grids, _ = voxnear.load_nvdb(tmp_path / "build/demo/grids.nvdb")
    assert len(grids) == 4
    assert np.load(tmp_path / "build/demo/neighbors.npz")["indices"].shape == (1_000_000, 16)
    survey = voxnear.read_cloud(tmp_path / "build/demo/normals.laz")
    assert 489_000 < len(survey) <= 490_000 - 490
    assert survey.points[:, 2].max() < 15.1, "a stray return is left"
    assert np.median(survey.fields["normal_z"]) > 0.98
    assert (tmp_path / "build/demo/slope.png").read_bytes().startswith(b"\x89PNG")


def test_icp_lands_on_the_reference(data, device):
    source, target = (
        voxnear.read_points(data / f"clouds/lidar_{name}.ply") for name in ("source", "target")
    )
    found = example("icp")["align"](source, target, device)
    error = np.linalg.inv(np.loadtxt(data / "clouds/lidar_T_target_source.txt")) @ found
    assert np.linalg.norm(error[:3, 3]) < 0.01
    assert np.degrees(np.arccos(min(1, (np.trace(error[:3, :3]) - 1) / 2))) < 0.3


def test_the_sparse_unet_finds_the_ground(torch_device):
    accuracy, guessing = example("sparse_unet")["train"](device=torch_device, steps=40)
    assert 1 - accuracy < (1 - guessing) / 2


def test_the_sparse_unet_learns_a_real_files_classes(data, torch_device):
    train = example("sparse_unet")["train"]
    accuracy, guessing = train(data / "clouds/autzen_trim.las", 4.0, torch_device, steps=40)
    assert accuracy > guessing + 0.05


def test_the_pointnet_layer_learns(torch_device):
    losses = example("pointnet")["train"](torch_device, steps=60)
    assert losses[-1] < losses[0] / 2
