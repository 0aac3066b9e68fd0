"""rulbench: remaining-useful-life methods, compared under one audited protocol.

Every import here is lazy, so that `rulbench --help` loads no numerical library.
"""

lazy from rulbench.commands.check import check as check
lazy from rulbench.commands.compare import compare as compare
lazy from rulbench.commands.export import export as export
lazy from rulbench.commands.list import list_methods as list_methods
lazy from rulbench.commands.list import list_tasks as list_tasks
lazy from rulbench.commands.load_task import load_task as load_task
lazy from rulbench.commands.new import new as new
lazy from rulbench.commands.papers import build_papers as build_papers
lazy from rulbench.commands.predict import predict as predict
lazy from rulbench.commands.predictions import predictions as predictions
lazy from rulbench.commands.regress import regress as regress
lazy from rulbench.commands.report import rebuild as rebuild
lazy from rulbench.commands.run import run as run
lazy from rulbench.commands.score import score as score
lazy from rulbench.commands.table import table as table
lazy from rulbench.commands.tune import tune as tune
lazy from rulbench.commands.verify import verify_results as verify_results
lazy from rulbench.core import Facts as Facts
lazy from rulbench.core import History as History
lazy from rulbench.core import Method as Method
lazy from rulbench.core import Prediction as Prediction
lazy from rulbench.core import Survival as Survival
lazy from rulbench.core import Training as Training
lazy from rulbench.core import Unit as Unit
lazy from rulbench.errors import ConfigurationError as ConfigurationError
lazy from rulbench.errors import DataError as DataError
lazy from rulbench.errors import PluginError as PluginError
lazy from rulbench.errors import RulbenchError as RulbenchError
lazy from rulbench.methods.parts.torch_adapter import Network as Network
lazy from rulbench.methods.parts.window_regression import Regressor as Regressor
lazy from rulbench.task import Fleet as Fleet
lazy from rulbench.task import Fold as Fold
lazy from rulbench.task import Task as Task
lazy from rulbench.task import cross_validation as cross_validation
lazy from rulbench.task import hold_out as hold_out
lazy from rulbench.userdata.layout import Layout as Layout

__version__ = "0.2.0"
