from services.billing.database import SCHEMA, Database
from services.billing.payments import Payments
from services.billing.server import create_server
from services.billing.tenants import require_key
from services.serve import serve

db = Database()
db.execute(SCHEMA)
serve(create_server(db, Payments()), wrap=require_key)
