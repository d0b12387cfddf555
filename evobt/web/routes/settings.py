"""The routes of the Settings screen."""

from fastapi import APIRouter

router = APIRouter(prefix="/settings")
