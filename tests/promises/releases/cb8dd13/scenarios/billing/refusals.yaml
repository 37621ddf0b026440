# How the payment API can fail, and what the caller must then be told.
- answer: {status: 402, json: {error: card_declined}}
  told: declined
- answer: {status: 503, text: Down for maintenance}
  told: try again
- answer: {status: 200, text: <html>A captive portal</html>}
  told: try again
- answer: {drop: true}
  told: try again
