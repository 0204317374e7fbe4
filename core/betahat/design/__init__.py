"""From a formula and a table to terms, then to a frozen encoder from columns to a matrix."""
