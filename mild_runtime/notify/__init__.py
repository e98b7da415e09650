"""Tells people and other systems what happens: a webhook, Alertmanager, chat and mail."""
