"""The routes of the Search screen."""

from fastapi import APIRouter

router = APIRouter(prefix="/search")
