"""Rewrites the few places of the user's files at which the audit must see a value.

`flow_reader` fills a `name_graph` with where values go, `places` picks the places from that,
`rewriter` changes them, and `hook` serves the changed code.
"""
