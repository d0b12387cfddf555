"""The routes of the Strategy screen."""

from fastapi import APIRouter

router = APIRouter(prefix="/strategy")
