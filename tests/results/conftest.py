collect_ignore = ["edited_model", "format_1_tables"]  # Users' code, which the tests copy and run.
