"""Defaults that the command line shows, kept apart so that `--help` imports nothing heavy."""

DELTA = 1e-7
MODEL = "topn"
METHOD = "latent"
TRUST = "central"
BITS = 2048
ENCODING = "utf-8"
LIST_LENGTH = 10
EVALUATED_LENGTH = 20
PERIODS = ("day", "week", "month", "quarter", "year")

MERGERS = 2
COLLUDERS = 1
HOST = "127.0.0.1"
LOOPBACK = ("localhost", HOST, "::1")
SERVICE_PORT = 8000
SERVER_PORT = 8440
MERGER_PORT = 8441
RUN = "first"
DEADLINE = 60.0
DELAY = 1.0
PATIENCE = 300.0
DEMO_DEVICES = 200

NEIGHBOURS = 10
PEER_PORT = 8450
PEER_TIMEOUT = 3.0
PEERS_ASKED = 200
QUESTIONS_A_MINUTE = 300

COMPARED_EPSILONS = (1, 2, 5, 10)
COMPARED_RUNS = 3

CONFIDENCE = 0.95
AUDIT_RUNS = 1000
AUDIT_RUNS_OF_NETWORKS = 100

LOOSE_EPSILON = 10
WEAK_GUARANTEE = f"An epsilon above {LOOSE_EPSILON} is a weak guarantee."
RAW_FIGURES = "NOT PRIVATE: these figures are measured on raw data, and are for its holder alone."
