"""Calls to models through LiteLLM: cached, paced, retried and kept within what was allowed."""
