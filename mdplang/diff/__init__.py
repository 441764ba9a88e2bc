"""How two specs differ in behaviour, whatever their texts look like."""
