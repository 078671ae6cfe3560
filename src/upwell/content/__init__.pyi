from .errors import ContentRefused as ContentRefused
from .folders import read_folder as read_folder
from .images import pull_image as pull_image
from .images import resolve_image as resolve_image
from .options import RegistryOptions as RegistryOptions
from .reference import ImageReference as ImageReference
