from .authority import Authority as Authority
from .authority import KeyPair as KeyPair
from .rotation import Certificates as Certificates
