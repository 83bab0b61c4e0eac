title: Metric learning, one metric and many
author: The mmlbook authors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [_build, ".*", "**.ipynb_checkpoints", tests, README.md]

execute:
  execute_notebooks: "off" # `make book` turns it on, through book/_ext/execution.py.
  timeout: 1200

parse:
  myst_enable_extensions: [attrs_block, colon_fence, dollarmath]

launch_buttons:
  notebook_interface: jupyterlab

sphinx:
  recursive_update: true
  local_extensions:
    chapters: book/_ext
    execution: book/_ext
    fitted_names: book/_ext
    repo_links: book/_ext
  config:
    # Listed in full to leave out sphinx_thebe, which puts a script error on every page.
    extensions:
      [
        sphinx_togglebutton, sphinx_copybutton, myst_nb, jupyter_book, sphinx_external_toc,
        sphinx_design, sphinx_book_theme, sphinx.ext.autodoc,
        sphinx.ext.napoleon, sphinx.ext.viewcode, sphinx_comments, execution, fitted_names,
        repo_links, chapters,
      ]
    html_static_path: [book/_static]
    html_css_files: [book.css]
    mathjax_path: mathjax/tex-svg-full.js
    mathjax3_config:
      svg: { fontCache: global }
    nb_ipywidgets_js: {} # The default loads scripts from other hosts.
    nb_merge_streams: true
    myst_heading_anchors: 4
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    default_role: literal
    autodoc_default_options:
      exclude-members: >-
        set_fit_request, set_score_request, set_predict_request, set_transform_request
    autodoc_typehints: none
    autodoc_member_order: bysource
    napoleon_google_docstring: false
    napoleon_use_ivar: true
    napoleon_use_rtype: false
    toc_object_entries_show_parents: hide
    html_context: { default_mode: light }
    html_theme_options:
      navbar_persistent: [] # Otherwise there are two search bars.
