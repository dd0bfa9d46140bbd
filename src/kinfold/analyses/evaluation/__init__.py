"""How well given models predict the levels of patients whom they have not seen."""
