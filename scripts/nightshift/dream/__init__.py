"""The nightly consolidation: what people confirmed, compared with what memory holds."""
