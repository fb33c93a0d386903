"""The one stage that interprets: from what any loader gave to the tables that analysers read."""
