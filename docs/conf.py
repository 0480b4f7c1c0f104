"""Sphinx settings. The site must work offline, so nothing here may name a server."""

import sys
from pathlib import Path

import shadowref

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE / "_ext"))

project = "shadowref"
release = version = shadowref.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.mathjax",
    "sphinx-mathjax-offline",
    "myst_parser",
    "numpydoc",
    "sphinx_copybutton",
    "sphinx_design",
    "sphinx_gallery.gen_gallery",
    "notebooks",
    "options",
    "pictures",
    "playground",
    "ratios",
    "reference_pages",
    "solutions",
]
exclude_patterns = ["_build", "_ext"]

myst_enable_extensions = ["colon_fence", "deflist", "dollarmath"]
myst_heading_anchors = 3

# The docstrings say what each argument may be, in plainer words than the annotations.
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autodoc_member_order = "bysource"
add_module_names = False
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "shadowref"
html_favicon = "_static/icon.svg"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_js_files = ["site.js"]
html_show_copyright = False
html_copy_source = False

copybutton_prompt_text = r">>> |\.\.\. |\$ "
copybutton_prompt_is_regexp = True

sphinx_gallery_conf = {
    "examples_dirs": "../tutorials",
    "gallery_dirs": "tutorials",
    "filename_pattern": r"\.py$",
    "ignore_pattern": r"(^|[/\\])(?!\d\d_)[^/\\]*\.py$",  # all but NN_name.py
    "within_subsection_order": "FileNameSortKey",
    # Otherwise a cached tutorial passes although the library now breaks it.
    "run_stale_examples": True,
    # The page of timings loads remote scripts.
    "write_computation_times": False,
    "min_reported_time": 3600,
    "doc_module": ("shadowref",),
    "reference_url": {"shadowref": None},
    "prefer_full_module": {r"shadowref\.(op|red|testing|viz)\."},
    "remove_config_comments": True,
    "show_signature": False,
    "download_all_examples": False,
    "thumbnail_size": (400, 280),
    "default_thumb_file": str(HERE / "_static" / "icon.svg"),
}
