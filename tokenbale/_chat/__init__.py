"""Conversations as token ids, with a mask of the tokens that are trained."""
