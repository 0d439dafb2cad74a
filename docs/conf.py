"""The manual as a site: make docs"""

from pathlib import Path

from pygments.lexers import TextLexer
from sphinx.highlighting import lexers

from gpuclust.public import HOMES, RELEASE

project = "gpuclust"
release = RELEASE
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["templates"]
exclude_patterns = ["templates"]

html_theme = "furo"
html_title = f"gpuclust {RELEASE}"
html_static_path = ["static"]
html_css_files = ["tables.css"]
html_show_copyright = html_show_sourcelink = False
myst_enable_extensions = ["html_image"]
myst_heading_anchors = 3
smartquotes = False  # They would turn an option's two hyphens into a dash.

lexers["csv"] = TextLexer()

default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_google_docstring = napoleon_use_rtype = napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]

# The reference lists every public name, and so is written anew at each build.
_ENTRIES = "".join(f"   {name}\n" for name in HOMES)
Path(__file__).with_name("reference.rst").write_text(
    "Parameters\n==========\n\n.. currentmodule:: gpuclust\n\n"
    f".. autosummary::\n   :toctree: reference\n   :signatures: none\n\n{_ENTRIES}",
    encoding="utf-8",
)
