"""The one value encoding: tagged JSON, without pickle. `tags` describes the format."""

from graft.plugins.encoding.comparing import same
from graft.plugins.encoding.decoding import Omitted, StandIn, decode, fields_of, loads
from graft.plugins.encoding.describing import describe
from graft.plugins.encoding.tagging import MAX_DEPTH, MAX_PARTS, dumps, encode
from graft.plugins.encoding.tags import Tagged, omissions

__all__ = [
    "MAX_DEPTH",
    "MAX_PARTS",
    "Omitted",
    "StandIn",
    "Tagged",
    "decode",
    "describe",
    "dumps",
    "encode",
    "fields_of",
    "loads",
    "omissions",
    "same",
]
