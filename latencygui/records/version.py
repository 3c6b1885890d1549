"""The version, apart so that every package can name it."""

VERSION = "0.1.0"
