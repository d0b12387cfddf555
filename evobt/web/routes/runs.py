"""The routes of the Runs screen."""

from fastapi import APIRouter

router = APIRouter(prefix="/runs")
