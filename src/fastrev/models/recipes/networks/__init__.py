"""The neural models as Sachdeva & McAuley train them."""
