"""The survey's decision guide: questions in, a shortlist with reasons out."""
