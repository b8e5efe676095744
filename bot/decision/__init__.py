"""From prices to a view, a selection and target weights."""
