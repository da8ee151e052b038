"""Text handling that every layer needs: documents with positions, redaction, escaping."""
