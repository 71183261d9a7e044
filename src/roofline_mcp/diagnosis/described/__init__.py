"""All that reads what a person wrote: their sentences, the log lines that they kept, and their wording."""
