"""What users read: the status, explanations, pages and exports."""
