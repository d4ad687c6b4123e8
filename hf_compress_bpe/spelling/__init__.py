"""`share_spelling`: tokens that are spelled alike learn together while a model trains."""
