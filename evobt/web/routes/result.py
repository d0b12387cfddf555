"""The routes of the Result screen."""

from fastapi import APIRouter

router = APIRouter(prefix="/result")
