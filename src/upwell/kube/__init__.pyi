from .client import Client as Client
from .config import Config as Config
from .errors import ApiError as ApiError
from .errors import KindNotServed as KindNotServed
from .kubeconfig import load_config as load_config
from .resources import ApiResource as ApiResource
