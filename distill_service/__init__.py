"""The distill service: turns conversations into facts that a person approves."""

from distill_service.distiller import Distilled, Distiller, Proposal, UnusableAnswer

__all__ = ["Distilled", "Distiller", "Proposal", "UnusableAnswer"]
