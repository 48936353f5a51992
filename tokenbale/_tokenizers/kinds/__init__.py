"""One module for each kind of tokenizer file.

Every kind is described in the form of a `tokenizer.json`, so the rest of tokenbale has one form to hash, store and
compare. The kind's own library still does the encoding, so the ids are exactly its ids.
"""
