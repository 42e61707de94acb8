"""The store of proposals, decisions and facts. Functions take the connection last."""
