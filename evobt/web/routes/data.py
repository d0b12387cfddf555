"""The routes of the Data screen."""

from fastapi import APIRouter

router = APIRouter(prefix="/data")
