"""Mail, read and never altered: where it is kept, and how it is decoded."""
